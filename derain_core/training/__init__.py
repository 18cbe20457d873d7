"""Rain renderer, data and the training loop. Imports neither Gradio nor PyAV, so it runs on a bare GPU host."""
