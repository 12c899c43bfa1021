from annfeed_program import main

main()
