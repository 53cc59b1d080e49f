package compat

import (
	"cmp"
	"slices"
)

func (s scenario) transacts() {
	const group = "copiers"
	in, out := s.topic("transacted", 4), s.topic("copied", 4)
	writer, copier := s.start(), s.start()
	transact := func(d driver, topic string, records []clientRecord) []clientRecord {
		s.t.Helper()
		must(s.t, d.begin())
		return s.send(d, topic, records)
	}
	copying := role{codec: "gzip", transactionalID: "copier", group: group, topic: in, protocol: "classic"}

	must(s.t, writer.open(role{codec: "none", transactionalID: "writer"}))
	first := transact(writer, in, sampleRecords("first", 20, 4))
	must(s.t, writer.end(true))
	transact(writer, in, sampleRecords("aborted", 20, 4))
	must(s.t, writer.end(false))
	second := transact(writer, in, sampleRecords("second", 20, 4))

	// The reader skips the aborted transaction and stops at the open one.
	must(s.t, copier.open(copying))
	expectRecords(s.t, s.pollUntil([]driver{copier}, nil, atLeast(20))[0], first)
	for range 3 {
		early, err := copier.poll()
		must(s.t, cmp.Or(err, differ(early, nil)))
	}
	must(s.t, writer.end(true))
	expectRecords(s.t, s.pollUntil([]driver{copier}, nil, atLeast(20))[0], second)

	// An aborted copy leaves no offsets, so the next life of the copier starts over.
	both := slices.Concat(first, second)
	transact(copier, out, both)
	must(s.t, copier.sendOffsets())
	must(s.t, copier.end(false))
	must(s.t, copier.close())
	must(s.t, differ(s.committed(group), nil))

	must(s.t, copier.open(copying))
	expectRecords(s.t, s.pollUntil([]driver{copier}, nil, atLeast(40))[0], both)
	copies := transact(copier, out, both)
	must(s.t, copier.sendOffsets())
	must(s.t, copier.end(true))
	must(s.t, copier.close())
	expectRecords(s.t, fromFranz(s.read(out, 40)), copies)
	offsets := s.committed(group)
	must(s.t, differ(len(offsets), 4))
	for _, r := range second[16:] {
		// A client may have moved past the commit marker.
		if ahead := offsets[r.partition] - r.offset; ahead != 1 && ahead != 2 {
			s.t.Fatalf("the group is at %v, and the last record of partition %d at %d", offsets, r.partition, r.offset)
		}
	}

	// A successor with the same id aborts the writer's transaction, and fences it.
	transact(writer, in, sampleRecords("fenced", 20, 4))
	must(s.t, copier.open(role{codec: "none", transactionalID: "writer"}))
	last := transact(copier, in, sampleRecords("successor", 20, 4))
	expectError(s.t, writer.end(true), `fence[ds]|epoch`)
	must(s.t, copier.end(true))
	expectRecords(s.t, fromFranz(s.read(in, 60)), slices.Concat(both, last))
}
