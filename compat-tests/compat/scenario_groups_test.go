package compat

import (
	"cmp"
	"slices"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func (s scenario) consumesInAGroup(protocol string) {
	group, topic := protocol+"-readers", s.topic(protocol+"-read", 4)
	member := role{group: group, topic: topic, protocol: protocol}
	save := func(d driver, _ []clientRecord) error { return d.save() }
	balanced := func(shares ...int) func([]clientRecord) error {
		return func([]clientRecord) error {
			got, err := s.stableShares(group, protocol)
			return cmp.Or(err, differ(got, shares))
		}
	}
	a, b := s.start(), s.start()

	must(s.t, a.open(member))
	want := s.write(topic, sampleRecords("alone", 100, 4))
	expectRecords(s.t, s.pollUntil([]driver{a}, save, atLeast(100))[0], want)

	// A second member takes half, from the first one's commits.
	must(s.t, b.open(member))
	expectRecords(s.t, slices.Concat(s.pollUntil([]driver{a, b}, save, balanced(2, 2))...), nil)
	want = s.write(topic, sampleRecords("together", 200, 4))
	found := s.pollUntil([]driver{a, b}, save, atLeast(200))
	expectRecords(s.t, slices.Concat(found...), want)
	must(s.t, differ(len(found[0]), len(found[1])))
	if protocol == "classic" {
		members, err := a.countMembers(group)
		must(s.t, cmp.Or(err, differ(members, 2)))
	}

	must(s.t, a.close())
	expectRecords(s.t, s.pollUntil([]driver{b}, save, balanced(4))[0], nil)
	want = s.write(topic, sampleRecords("left", 100, 4))
	expectRecords(s.t, s.pollUntil([]driver{b}, save, atLeast(100))[0], want)
	must(s.t, b.close())
	must(s.t, differ(s.committed(group), []int64{100, 100, 100, 100}))

	groups, err := a.listGroups()
	must(s.t, cmp.Or(err, differ(slices.Contains(groups, group), true)))
	if s.client.can&groupDeletion != 0 {
		// Some clients do not wait for the answer to their leaving.
		s.eventually(func() error { return a.deleteGroup(group) })
		must(s.t, differ(s.committed(group), nil))
	}
}

// stableShares returns how many partitions each member of a stable group has.
func (s scenario) stableShares(group, protocol string) (shares []int, err error) {
	if protocol == "consumer" {
		groups, err := s.admin.DescribeConsumerGroups(s.ctx, group)
		for _, m := range groups[group].Members {
			shares = append(shares, 0)
			m.Assignment.Each(func(string, int32) { shares[len(shares)-1]++ })
		}
		return shares, cmp.Or(err, groups[group].Err, differ(groups[group].State, "Stable"))
	}
	groups, err := s.admin.DescribeGroups(s.ctx, group)
	for _, m := range groups[group].Members {
		if assigned, ok := m.Assigned.AsConsumer(); ok && len(assigned.Topics) == 1 {
			shares = append(shares, len(assigned.Topics[0].Partitions))
		}
	}
	return shares, cmp.Or(err, groups[group].Err, differ(groups[group].State, "Stable"))
}

// committed returns a group's offsets, by partition, once no transaction holds any.
func (s scenario) committed(group string) (offsets []int64) {
	s.t.Helper()
	all, err := s.admin.FetchOffsets(kadm.RequireStable(s.ctx), group)
	must(s.t, cmp.Or(err, all.Error()))
	for _, o := range all.Sorted() {
		offsets = append(offsets, o.At)
	}
	return offsets
}

func (s scenario) sharesAPartition() {
	const group, count = "sharers", 90
	topic := s.topic("shared", 1)
	config := kmsg.NewPtrIncrementalAlterConfigsRequest()
	config.Resources = []kmsg.IncrementalAlterConfigsRequestResource{{
		ResourceType: kmsg.ConfigResourceTypeGroupConfig, ResourceName: group,
		Configs: []kmsg.IncrementalAlterConfigsRequestResourceConfig{{Name: "share.auto.offset.reset", Value: new("earliest")}},
	}}
	altered, err := config.RequestWith(s.ctx, s.witness)
	must(s.t, err)
	must(s.t, differ(altered.Resources[0].ErrorCode, 0))

	// A third of the records are accepted, a third rejected, and a third released once.
	written := s.write(topic, sampleRecords("job", count, 1))
	want := slices.Clone(written)
	for i := 2; i < count; i += 3 {
		want = append(want, written[i])
	}
	var deliveries [count]atomic.Int32
	settle := func(d driver, records []clientRecord) error {
		verdicts := make([]string, len(records))
		for i, r := range records {
			verdicts[i] = []string{"accept", "reject", "release"}[r.offset%3]
			if deliveries[r.offset].Add(1) > 1 {
				verdicts[i] = "accept"
			}
		}
		return d.settle(verdicts)
	}
	members := []driver{s.start(), s.start()}
	for _, d := range members {
		must(s.t, d.open(role{group: group, topic: topic, protocol: "share"}))
	}
	got := slices.Concat(s.pollUntil(members, settle, func(all []clientRecord) error {
		groups, err := s.admin.DescribeShareGroups(s.ctx, group)
		offsets, offsetsErr := s.admin.DescribeShareGroupOffsets(s.ctx, group)
		return cmp.Or(err, offsetsErr, atLeast(len(want))(all), differ(len(groups[group].Members), 2),
			differ(offsets[group].Offsets[topic][0].StartOffset, count))
	})...)
	for _, records := range [][]clientRecord{got, want} {
		slices.SortFunc(records, func(a, b clientRecord) int { return cmp.Compare(a.offset, b.offset) })
	}
	expectRecords(s.t, got, want)
	for _, d := range members {
		must(s.t, d.close())
	}
}
