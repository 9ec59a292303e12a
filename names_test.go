package callsign

import (
	"net"
	"strings"
	"testing"
)

func TestAStableNameLeavesOutDomains(t *testing.T) {
	for got, want := range map[string]string{
		stableName("Blotter", "mia", "desk7"):                   "Blotter-mia-desk7",
		stableName("Blotter", `CORP\tom`, "desk8.corp.example"): "Blotter-tom-desk8",
		stableName("Blotter", "mia", "10.0.4.17"):               "Blotter-mia-10.0.4.17",
	} {
		if got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
	if name, err := StableName("Blotter"); err != nil || !strings.HasPrefix(name, "Blotter-") {
		t.Errorf("got %q, %v", name, err)
	}
}

func TestAWorkerNameTakesAnAddressThatOthersCanReach(t *testing.T) {
	for _, c := range []struct{ addresses, instance, want string }{
		{"127.0.0.1 fe80::1 2001:db8::1 10.0.4.17 172.17.0.1", "", "Pricer-10.0.4.17"},
		{"169.254.0.9 10.0.4.17", "2", "Pricer-10.0.4.17-2"},
		{"::1 2001:db8::1", "", "Pricer-2001:db8::1"},
		{"", "", "Pricer-127.0.0.1"},
	} {
		var addresses []net.Addr
		for text := range strings.FieldsSeq(c.addresses) {
			addresses = append(addresses, &net.IPNet{IP: net.ParseIP(text)})
		}
		if got := workerName("Pricer", c.instance, addresses); got != c.want {
			t.Errorf("from %q: got %q, want %q", c.addresses, got, c.want)
		}
	}
}
