from bt_decision.cli import main

main()
