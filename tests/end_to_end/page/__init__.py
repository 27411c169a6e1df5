"""The web page in headless Chromium. With SCREENSHOTS=folder, each checked view is saved there."""
