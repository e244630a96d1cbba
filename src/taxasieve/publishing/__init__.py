"""What a paper, or another lab, needs: accepted names, methods and a model in one file."""
