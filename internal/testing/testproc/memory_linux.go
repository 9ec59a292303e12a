package testproc

import (
	"github.com/prometheus/procfs"

	"github.com/callsign-mq/callsign/internal/testing/testkit"
)

// Memory returns the process's resident bytes: now, and at their peak.
func (p *Process) Memory() (resident, peak float64) {
	p.t.Helper()
	proc, err := procfs.NewProc(p.cmd.Process.Pid)
	testkit.Must(p.t, err)
	status, err := proc.NewStatus()
	testkit.Must(p.t, err)
	return float64(status.VmRSS), float64(status.VmHWM)
}
