"""Launches the page. It takes the options of `space-demo serve`."""

import sys

from space_demo.cli import main

if __name__ == "__main__":
    main(["serve", *sys.argv[1:]])
