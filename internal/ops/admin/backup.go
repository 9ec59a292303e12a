package admin

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"github.com/callsign-mq/callsign/internal/base/fault"
	"github.com/callsign-mq/callsign/internal/broker"
	"github.com/callsign-mq/callsign/internal/storage/datadir"
)

const (
	// sizeHeader estimates a backup's size, for a progress bar.
	sizeHeader = "Callsign-Backup-Bytes"
	// backupPatience ends a download that has stalled, which would otherwise keep
	// compaction from freeing space.
	backupPatience = time.Minute
)

type patientWriter struct{ http.ResponseWriter }

func (w patientWriter) Write(p []byte) (int, error) {
	_ = http.NewResponseController(w.ResponseWriter).SetWriteDeadline(time.Now().Add(backupPatience))
	return w.ResponseWriter.Write(p)
}

// captureBackup returns every channel of the server, or of its cluster.
func (a *api) captureBackup(ctx context.Context) (*datadir.Backup, error) {
	if a.Cluster != nil {
		return a.Cluster.Backup(ctx)
	}
	snapshots, err := a.Broker.Snapshots(func(*broker.Channel) bool { return true })
	return &datadir.Backup{Snapshots: snapshots}, err
}

func (a *api) backup(c *call) error {
	backup, err := a.captureBackup(c.Context())
	if err != nil {
		return err
	}
	defer backup.Close()
	c.w.Header().Set("Content-Type", "application/x-tar")
	c.w.Header().Set(sizeHeader, strconv.FormatInt(backup.Bytes(), 10))
	if err := backup.Write(patientWriter{c.w}); err != nil {
		a.Logger.Error("backup failed", "address", c.RemoteAddr, "error", err)
		_ = http.NewResponseController(c.w).Flush() // the reason, if the client still reads
		panic(http.ErrAbortHandler)                 // a broken connection, so that no client takes it for whole
	}
	a.audit(c, "backup")
	return nil
}

// Backup starts to download a backup from the first server that can
// give one, and returns roughly its size.
func (c *Client) Backup(ctx context.Context) (backup io.ReadCloser, bytes int64, err error) {
	var failures []error
	for _, server := range c.Servers {
		one := Client{Servers: []*url.URL{server}, User: c.User, Password: c.Password, Transport: c.Transport}
		response, err := one.send(ctx, http.MethodGet, "/backup", nil)
		if err == nil {
			bytes, _ = strconv.ParseInt(response.Header.Get(sizeHeader), 10, 64) // zero stands for unknown
			return response.Body, bytes, nil
		}
		failures = append(failures, err)
		if !errors.Is(err, fault.Unavailable) && !errors.As(err, new(noAnswer)) {
			break
		}
	}
	return nil, 0, errors.Join(failures...)
}
