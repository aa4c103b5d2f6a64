"""The stages from input files to a case. The commands, the app and batch all call them."""
