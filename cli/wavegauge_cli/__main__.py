from wavegauge_cli.main import main

raise SystemExit(main())
