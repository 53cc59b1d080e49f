package record

import "encoding/binary"

// UseLogTime makes a batch's AppendTime the time of each of its records. A Kafka
// batch says so in its payload, which is rewritten in place. Others are left as
// they came, for their own clients have no such notion.
func (b *Batch) UseLogTime() {
	switch k := kafkaBatch(b.Payload); {
	case b.Format == Kafka && len(k) >= recordsAt:
		b.MaxTimestamp = b.AppendTime
		binary.BigEndian.PutUint16(k[attributesAt:], uint16(k.int16(attributesAt)|logAppendTimeBit))
		binary.BigEndian.PutUint64(k[maxTimestampAt:], uint64(b.AppendTime))
		binary.BigEndian.PutUint32(k[crcAt:], k.checksum())
	case b.Format == Pulsar && b.MaxTimestamp != noTimestamp: // an early chunk holds no record
		b.MaxTimestamp, b.LogTimed = b.AppendTime, true
	}
}

// LogTime is the time that UseLogTime gave a batch's records, if it did.
func (b *Batch) LogTime() (ms int64, ok bool) {
	if k := kafkaBatch(b.Payload); b.Format == Kafka && len(k) >= recordsAt {
		return k.int64(maxTimestampAt), k.logTimed()
	}
	return b.MaxTimestamp, b.LogTimed
}

func (k kafkaBatch) logTimed() bool { return k.int16(attributesAt)&logAppendTimeBit != 0 }

// applyLogTime puts the log's time, if the batch has one, in place of the current record's.
func (r *Reader) applyLogTime() {
	if r.logTimed {
		r.Record.Timestamp, r.Record.LogTimed = r.logTime, true
	}
}
