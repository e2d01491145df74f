from langquant_cli import main

main()
