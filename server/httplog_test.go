package server

import (
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/callsign-mq/callsign/internal/testing/testkit"
)

func TestAStormOfFailedHandshakesTakesFewLinesOfTheLog(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var out strings.Builder
		log := httpErrorLog(slog.New(slog.NewTextHandler(&out, nil)))
		for range 1000 {
			log.Print("http: TLS handshake error from 192.0.2.1:1: EOF")
		}
		log.Print("http: panic serving 192.0.2.1:1")
		time.Sleep(time.Minute)
		log.Print("http: TLS handshake error from 192.0.2.1:2: EOF")
		testkit.Equal(t, "lines about handshakes", strings.Count(out.String(), "handshake"), 11)
		testkit.Equal(t, "lines with the number left out", strings.Count(out.String(), "omitted_before=990"), 1)
		testkit.Equal(t, "other lines", strings.Count(out.String(), "panic"), 1)
	})
}
