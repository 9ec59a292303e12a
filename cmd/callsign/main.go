// Command callsign is the Callsign server, and its command-line client.
package main

import (
	"os"

	"github.com/callsign-mq/callsign/internal/ops/cli"
)

func main() { os.Exit(cli.Main()) }
