"""Opens the web app. `derain ui` does the same, with options."""

from derain_core.ui import launch

if __name__ == "__main__":
    launch()
