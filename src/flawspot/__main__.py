from flawspot.cli.main import main

raise SystemExit(main())
