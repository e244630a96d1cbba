from taxasieve.cli.main import main

# Training processes import this module again as they start.
if __name__ == "__main__":
    main()
