package metrics

import (
	"slices"
	"testing"

	"github.com/callsign-mq/callsign/internal/cluster/clusterstate"
)

func TestEveryPeerHasALabelOfItsOwn(t *testing.T) {
	for _, c := range []struct {
		nodes []clusterstate.Node
		want  []string
	}{
		{[]clusterstate.Node{{Name: "a", Address: "a:1"}, {Address: "b:1"}}, []string{"a:1", "b:1"}},
		{[]clusterstate.Node{{Name: "a", Address: "0.0.0.0:1"}, {Name: "b", Address: "0.0.0.0:1"}}, []string{"a", "b"}},
		{[]clusterstate.Node{{Name: "unknown"}, {}, {}}, []string{"unknown", "unknown-2", "unknown-3"}},
		{[]clusterstate.Node{{Name: "\xff"}, {Name: "\xfe"}}, []string{"\uFFFD", "\uFFFD-2"}},
	} {
		if got := peerLabels(c.nodes); !slices.Equal(got, c.want) {
			t.Errorf("%+v: got %q, want %q", c.nodes, got, c.want)
		}
	}
}
