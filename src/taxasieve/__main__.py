from taxasieve.cli.main import main

main()
