from ltxchain.cli import main

main()
