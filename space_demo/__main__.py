from space_demo.cli import main

main()
