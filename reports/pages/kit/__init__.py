"""What all pages are made with: their parts, their look, and their file formats."""
