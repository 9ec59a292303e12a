package admin

import (
	"context"
	"io"
	"net/http"
	"strconv"
	"time"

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

func (a *api) backup(c *call) error {
	snapshots, err := a.Broker.Snapshots()
	if err != nil {
		return err
	}
	defer snapshots.Close()
	c.w.Header().Set("Content-Type", "application/x-tar")
	c.w.Header().Set(sizeHeader, strconv.FormatInt(snapshots.Bytes(), 10))
	if err := datadir.WriteBackup(patientWriter{c.w}, snapshots...); err != nil {
		a.Logger.Error("backup failed", "address", c.RemoteAddr, "error", err)
		panic(http.ErrAbortHandler) // a broken connection, so that no client takes it for whole
	}
	a.audit(c, "backup")
	return nil
}

// Backup starts to download a backup of the server's data folder, and returns
// roughly its size.
func (c *Client) Backup(ctx context.Context) (backup io.ReadCloser, bytes int64, err error) {
	response, err := c.send(ctx, http.MethodGet, "/backup", nil)
	if err != nil {
		return nil, 0, err
	}
	bytes, _ = strconv.ParseInt(response.Header.Get(sizeHeader), 10, 64) // zero stands for unknown
	return response.Body, bytes, nil
}
