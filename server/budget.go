package server

import (
	"github.com/prometheus/procfs"

	"github.com/callsign-mq/callsign/internal/base/budget"
)

func newBudget() *budget.Budget {
	b := budget.New()
	b.AllowForLoss(socketMemoryIsShort)
	return b
}

// socketMemoryIsShort reports whether the system is so short of memory for TCP that it
// may drop packets. Only Linux tells.
func socketMemoryIsShort() bool {
	proc, err := procfs.NewDefaultFS()
	if err != nil {
		return false
	}
	protocols, err := proc.NetProtocols()
	return err == nil && protocols["TCP"].Pressure == 1
}
