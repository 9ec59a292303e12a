package cli

import (
	"github.com/spf13/cobra"

	"github.com/callsign-mq/callsign/internal/ops/admin"
)

func newRefusalsCommand(f *adminFlags) *cobra.Command {
	q := new(admin.Query)
	cmd := f.channelCommand(&cobra.Command{
		Use:     "refusals",
		Short:   "List who was refused access, and to what",
		Example: "  callsign clients refusals\n  callsign clients refusals --search pump-7",
		Args:    arguments(0, 0),
	}, func(r remote, _ []string) error {
		return listing[admin.Refusal]{*q, r.api.Refusals, refusalTable, "No refusals are remembered"}.print(r)
	})
	addListFlags(cmd, q, "their name, user, address or reason")
	return cmd
}

func refusalTable(refusals []admin.Refusal) *table {
	t := newTable("LAST", ">TIMES", "NAME", "USER", "ADDRESS", "PROTOCOL", "REASON")
	for _, r := range refusals {
		t.add(clockTime(r.Time), number(r.Count), shown(r.Name), shown(r.User), r.Address, r.Protocol, shown(r.Reason))
	}
	return t
}
