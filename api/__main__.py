from tightcut.cli import main

main()
