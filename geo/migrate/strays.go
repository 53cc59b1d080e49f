package migrate

import (
	"slices"
	"time"

	"sluice/geo/migrate/source"
	"sluice/internal/id"
)

const (
	// maxUnmatched bounds the batches, and the answers, that wait for each other.
	maxUnmatched = 1024
	// answerTime is for how long a copied batch may yet turn out to be one that was forwarded.
	answerTime = 2 * time.Second
	// burstTime is within how long the forwarded writes of a gateway that has died come to light together.
	burstTime = time.Second
)

// strays tells the batches that were forwarded from here from those that reached the
// source by another way. A batch's copy may come before or after the source's answer to it.
type strays struct {
	// The copy was first at the source's end at since, and has been read up to seen.
	since   time.Time
	seen    id.Offset
	answers []id.Offset // to writes that are yet to be copied
	doubted []sighting  // oldest first
	latest  sighting    // that is beyond doubt
}

type sighting struct {
	base, end id.Offset
	at        time.Time
}

// claim notes the source's answer to a forwarded write.
func (s *strays) claim(base id.Offset) {
	if base < s.seen {
		s.doubted = slices.DeleteFunc(s.doubted, func(b sighting) bool { return b.base == base })
	} else if len(s.answers) < maxUnmatched {
		s.answers = append(s.answers, base)
	}
}

// see notes a copied batch. forwarding says that the source has writes from here to answer.
func (s *strays) see(b sighting, forwarding bool) {
	ours := slices.Contains(s.answers, b.base)
	s.seen, s.answers = b.end, slices.DeleteFunc(s.answers, func(base id.Offset) bool { return base < b.end })
	switch {
	case ours, s.since.IsZero(): // what a new owner catches up on, the last may have forwarded
	case !forwarding:
		s.latest, s.doubted = b, s.doubted[:0]
	case len(s.doubted) == maxUnmatched:
		s.latest = s.doubted[0]
		s.doubted = append(s.doubted[1:], b)
	default:
		s.doubted = append(s.doubted, b)
	}
}

// last returns the end of the last stray batch, and for how long none has been seen.
func (s *strays) last(now time.Time, forwarding bool) (end id.Offset, quiet time.Duration) {
	latest := s.latest
	for _, b := range s.doubted {
		if !forwarding || now.Sub(b.at) > answerTime {
			latest = b
		}
	}
	if s.since.IsZero() {
		return latest.end, 0
	}
	return latest.end, min(now.Sub(s.since), now.Sub(latest.at))
}

// suspects has the first burst of strays that a promotion saw in each partition. One proves no
// producer: a write whose answer was lost looks the same, and shows only once the source has replicated it.
type suspects map[source.Position]sighting

// weigh is given the end of a partition's last stray. It says whether they go on, or whether it is too soon to tell.
func (s suspects) weigh(at source.Position, end id.Offset, now time.Time) (goOn, unsure bool) {
	burst, known := s[at]
	if !known {
		burst.at = now
	}
	if now.Sub(burst.at) > burstTime {
		return end > burst.end, false
	}
	s[at] = sighting{end: end, at: burst.at}
	return false, true
}
