package cluster

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/minio/highwayhash"
	natsd "github.com/nats-io/nats-server/v2/server"

	"github.com/callsign-mq/callsign/internal/storage/disk"
)

// JetStream lets a replica be read only once its stream has a leader, which a stream
// that has lost a majority never gets. So this file reads JetStream's files itself.
// They are numbered blocks of records, in little-endian order:
//
//	length:4  sequence:8  time:8  subject's length:2  subject  [header's length:4  header]  data  checksum:8
const (
	recordHeadBytes, recordSumBytes = 22, 8

	hasHeaderBit = 1 << 31       // of the length
	deletedBits  = 1<<63 | 1<<62 // of the sequence number: the record is erased, or a tombstone
)

// readStreamFiles visits the entries in this node's files of a stream, all of which a
// majority has stored. It changes nothing, and skips a block's rest after an unsound record.
func readStreamFiles(config Config, streamName string, visit func(sequence uint64, data []byte) error) error {
	dir := filepath.Join(config.jetStreamDir(), natsd.DEFAULT_GLOBAL_ACCOUNT, "streams", streamName, "msgs")
	files, err := os.ReadDir(dir)
	if err != nil && !disk.IsAbsent(err) {
		return err
	}
	var blocks []int
	for _, file := range files {
		var block int
		if _, err := fmt.Sscanf(file.Name(), "%d.blk", &block); err == nil && filepath.Ext(file.Name()) == ".blk" {
			blocks = append(blocks, block)
		}
	}
	slices.Sort(blocks)
	for _, block := range blocks {
		records, err := os.ReadFile(filepath.Join(dir, fmt.Sprintf("%d.blk", block)))
		if err == nil {
			err = readBlock(records, sha256.Sum256(fmt.Appendf(nil, "%s-%d", streamName, block)), visit)
		}
		if err != nil && !disk.IsAbsent(err) {
			return err
		}
	}
	return nil
}

func readBlock(records []byte, key [sha256.Size]byte, visit func(sequence uint64, data []byte) error) error {
	for {
		sequence, data, length := parseRecord(records, key)
		if length == 0 {
			return nil
		}
		records = records[length:]
		if sequence == 0 || sequence&deletedBits != 0 {
			continue
		}
		if err := visit(sequence, data); err != nil {
			return err
		}
	}
}

// parseRecord returns the first record. Its length is zero if there is no sound one.
func parseRecord(records []byte, key [sha256.Size]byte) (sequence uint64, data []byte, length int) {
	order := binary.LittleEndian
	if len(records) < recordHeadBytes+recordSumBytes {
		return 0, nil, 0
	}
	length = int(order.Uint32(records) &^ hasHeaderBit)
	hasHeader := order.Uint32(records)&hasHeaderBit != 0
	subjectEnd := recordHeadBytes + int(order.Uint16(records[20:]))
	start, end := subjectEnd, length-recordSumBytes
	if hasHeader {
		start += 4
	}
	if length > len(records) || start > end {
		return 0, nil, 0
	}
	var headerBytes uint64
	if hasHeader {
		headerBytes = uint64(order.Uint32(records[subjectEnd:]))
	}
	summed := slices.Concat(records[4:20], records[recordHeadBytes:subjectEnd], records[start:end])
	if highwayhash.Sum64(summed, key[:]) != order.Uint64(records[end:]) || headerBytes > uint64(end-start) {
		return 0, nil, 0
	}
	return order.Uint64(records[4:]), records[start+int(headerBytes) : end], length
}
