from datatrans_console.main import main

main()
