package server_test

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/callsign-mq/callsign/internal/edge/auth"
	"github.com/callsign-mq/callsign/internal/testing/testkit"
	"github.com/callsign-mq/callsign/internal/transport/wsconn"
	"github.com/callsign-mq/callsign/server"
)

func TestEventsOverAWebSocketNeedThePagesOwnPassword(t *testing.T) {
	srv := server.StartTestWith(t, server.Options{
		Config: fmt.Sprintf("users: {mia: {password_hash: %q}}", testkit.Value(auth.HashPassword("secret", 4)).Text()),
	})
	basic := "Basic " + base64.StdEncoding.EncodeToString([]byte("mia:secret"))
	// ask returns the status and the start of the body.
	ask := func(path string, header http.Header, authorization string) string {
		conn, err := wsconn.Dial(t.Context(), "ws://"+srv.Addr()+path, wsconn.DialOptions{Protocol: "events.callsign", Header: header})
		if err != nil {
			return err.Error()
		}
		defer conn.Abort()
		testkit.Must(t, conn.Send(wsconn.Text, []byte(authorization)))
		var reply []string
		for range 2 {
			_, payload, err := conn.Read()
			testkit.Must(t, err)
			reply = append(reply, string(payload))
		}
		return strings.Join(reply, " ")
	}
	const watch = "/channel/v1/watch"
	for _, c := range []struct{ what, got, want string }{
		{"with a password", ask(watch, nil, basic), "200 : watching"},
		{"without one", ask(watch, nil, ""), `401 {"error"`},
		{"with one that the browser adds", ask(watch, http.Header{"Authorization": {basic}}, ""), `401 {"error"`},
		{"from a foreign page", ask(watch, http.Header{"Origin": {"https://elsewhere.example"}}, basic), "HTTP 403"},
		{"for the admin API", ask("/api/v1/channels/channel/durables/1/view", nil, basic), `403 {"error"`},
	} {
		if !strings.Contains(c.got, c.want) {
			t.Errorf("%s: got %q, want %q", c.what, c.got, c.want)
		}
	}
}
