package serverurl

import (
	"strings"
	"testing"
)

func TestAURLIsSplitIntoItsServerAndItsChannel(t *testing.T) {
	for text, want := range map[string][2]string{
		"ws://host:8585/orders":              {"http://host:8585", "orders"},
		"ws://host:8585/orders/":             {"http://host:8585", "orders"},
		"ws://host:8585":                     {"http://host:8585", ""},
		"WSS://mia:pw@host/eu/mq/orders?a=b": {"https://host/eu/mq", "orders"},
		"ws://[::1]:80/a%2Fb%20c/%6Frders":   {"http://[::1]:80/a%2Fb%20c", "orders"},
		", http://host:8585/ ,":              {"http://host:8585", ""},
		"https://host/mq":                    {"https://host", "mq"},
		"https://host/eu/mq/#/orders/names":  {"https://host/eu", "mq"},
	} {
		urls, err := Parse(text)
		if err != nil || len(urls) != 1 {
			t.Fatalf("%q: got %v, %v", text, urls, err)
		}
		if got := [2]string{urls[0].Root.String(), urls[0].Channel}; got != want || strings.Contains(urls[0].WebSocket, "pw") {
			t.Errorf("%q: got %q and %q, want %q", text, got, urls[0].WebSocket, want)
		}
	}
}

func TestABadURLIsRefusedWithoutBeingShown(t *testing.T) {
	for _, list := range []string{"", " , ", "host:8585", "ws://a/c,ftp://mia:hunter2@b/c", "ws://mia:hunter2@/c", "http://mia:hunter2@host/c"} {
		if _, err := ParseChannels(list); err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q: got %v", list, err)
		}
	}
}
