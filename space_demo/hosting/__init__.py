"""One model shared by many visitors. Nothing here knows about Gradio."""
