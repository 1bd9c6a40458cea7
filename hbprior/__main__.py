from hbprior.cli import main

main()
