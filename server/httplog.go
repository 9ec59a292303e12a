package server

import (
	"log"
	"log/slog"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"
)

// An httpLog takes what net/http has to say. A whole fleet can fail its TLS handshakes at once,
// so beyond the first few it logs only one of those in ten seconds.
type httpLog struct {
	logger     *slog.Logger
	handshakes *rate.Limiter
	omitted    atomic.Int64
}

func httpErrorLog(logger *slog.Logger) *log.Logger {
	const burst = 10
	return log.New(&httpLog{logger: logger, handshakes: rate.NewLimiter(rate.Every(10*time.Second), burst)}, "", 0)
}

func (l *httpLog) Write(line []byte) (int, error) {
	text := strings.TrimSuffix(string(line), "\n")
	switch {
	case !strings.HasPrefix(text, "http: TLS handshake error"):
		l.logger.Warn(text)
	case l.handshakes.Allow():
		l.logger.Warn(text, "omitted_before", l.omitted.Swap(0))
	default:
		l.omitted.Add(1)
	}
	return len(line), nil
}
