from edgehelmet.cli import main

main()
