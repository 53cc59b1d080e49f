package pulsarproto

import (
	"context"
	"errors"
	"fmt"
	"time"

	"sluice/gateway/auth"
	"sluice/pulsarproto/login"
	"sluice/pulsarproto/wire"
)

// A client is asked for a new token from refreshLead before the old one expires,
// and again each time that half of the rest has passed, since it may hand back the
// same one until it thinks that due. With under lastChallenge left, it is not asked.
const (
	refreshLead   = time.Minute
	lastChallenge = 100 * time.Millisecond
)

// attend does what is due about the client's login, and sets the timer for the next time.
// It is the supervisor's.
func (s *session) attend(due *time.Timer) {
	if !s.connected.Load() {
		s.expel(fmt.Errorf("%w: the client did not log in within %v", auth.ErrUnauthenticated, s.server.timeouts.login))
		return
	}
	if s.authenticated() != nil {
		return
	}
	if p := s.principal.Load(); s.refreshes(p) && !p.Expires.IsZero() && time.Until(p.Expires) <= refreshLead && !s.challenged.Swap(true) {
		s.out.put(&wire.AuthChallenge{
			Challenge: wire.AuthData{AuthMethodName: login.TokenMethod, AuthData: wire.RefreshChallenge}, ProtocolVersion: s.client.protocol,
		})
	}
	s.schedule(due)
}

func (s *session) refreshes(p *auth.Principal) bool {
	return s.client.authRefresh && p.Method == auth.ByToken
}

// schedule sets the timer for the next challenge, or else for the credential's end.
func (s *session) schedule(due *time.Timer) {
	p := s.principal.Load()
	switch left := min(time.Until(p.Expires), time.Hour); { // a certificate may outlast any Duration
	case p.Expires.IsZero():
		due.Stop()
	case s.refreshes(p) && left >= 2*lastChallenge:
		due.Reset(left - min(left/2, refreshLead))
	default:
		due.Reset(max(left, 0) + time.Millisecond)
	}
}

// refresh serves AuthResponse. One that answers no challenge is not read.
func (s *session) refresh(cmd *wire.AuthResponse) {
	if !s.challenged.Swap(false) {
		return
	}
	s.spawn(lane{kind: wire.TypeConnect}, func(ctx context.Context) error {
		p, err := login.Refresh(ctx, s.server.auth, s.principal.Load(), cmd)
		if err == nil {
			s.logIn(p)
		}
		return err
	}, func(err error) {
		// After any other failure the old token holds, and the client is asked again.
		if errors.Is(err, auth.ErrUnauthenticated) {
			s.expel(err)
		}
	})
}

// logIn makes p the connection's principal.
func (s *session) logIn(p *auth.Principal) {
	s.principal.Store(p)
	signal(s.changed)
	s.review() // the roster's may have passed since p was proved
}

// expel ends the connection, and tells the client why. It does not block.
func (s *session) expel(why error) {
	if s.expelled.CompareAndSwap(nil, &why) {
		s.fail(wire.TypeConnect, noRequest, why)
		signal(s.changed)
	}
}
