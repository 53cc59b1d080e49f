package migrate

import (
	"sluice/geo/migrate/source"
	"sluice/internal/id"
)

// standing is all that decides which way a group's commit in one partition is copied.
type standing struct {
	// here and there are nil for none. native says that the group made ours here.
	here, there *source.Commit
	native      bool
	// hereWas and thereWas are the offsets at the last look, or nil if there was none.
	hereWas, thereWas   *id.Offset
	liveHere, liveThere bool
	// end is that of the records that both logs have. shared says that they will go on alike.
	end    id.Offset
	shared bool
	// resuming says that a member here is about to start from the commit. forced overlooks that it has not changed.
	resuming, forced bool
}

// toCopy is the commit to store here, if any.
func (s standing) toCopy() *source.Commit {
	if s.there == nil || s.liveHere && !s.resuming {
		return nil
	}
	wanted := source.Commit{Offset: min(s.there.Offset, s.end), Metadata: s.there.Metadata}
	switch ranThere := s.liveThere || s.thereWas != nil && *s.thereWas != s.there.Offset; {
	case s.here == nil:
	case wanted == *s.here:
		return nil
	case s.native && (wanted.Offset <= s.here.Offset || !ranThere):
		return nil
	case s.liveHere && wanted.Offset < s.here.Offset:
		return nil
	}
	return &wanted
}

// toSend is the commit to store at the source, if any, so that the group can move back.
func (s standing) toSend() *source.Commit {
	switch {
	case !s.shared || !s.native || s.liveThere:
	case s.there != nil && s.there.Offset >= s.here.Offset:
	case s.forced || s.there == nil || s.hereWas == nil || *s.hereWas != s.here.Offset:
		return s.here
	}
	return nil
}
