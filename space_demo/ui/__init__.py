"""The page. Only this package imports Gradio."""
