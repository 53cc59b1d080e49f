package kafkaproto

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"sluice/gateway/auth"
	"sluice/kafkaproto/sasl"
)

var errSlowLogin = fmt.Errorf("%w: the client took too long to log in", auth.ErrUnauthenticated)

// login is how far a connection has got in saying who it is. The reader and the
// responder take turns with it, since a request that changes it runs alone.
type login struct {
	exchange *sasl.Login // nil without authentication
	// settled is set once the principal can no longer be replaced by another. Until then it
	// is a certificate's or the anonymous one, if any, and a SASL login takes its place.
	settled  bool
	deadline *time.Timer   // ends a connection that has no principal, or is logging in
	renewed  chan struct{} // tells watchPrincipal of a new credential
}

// admit gives a new connection the principal that its origin proves, if any.
func (s *session) admit() error {
	authority := s.authority()
	vouched := s.origin.Proxy != nil && len(s.origin.Proxy.Principal) > 0
	if authority.Enforced() {
		s.login.exchange = sasl.NewLogin(authority, s.origin.Remote.Addr())
	}
	p, err := authority.Admit(s.origin)
	if err != nil && vouched {
		// The proxy may have heard of a new user before this node has.
		ctx, cancel := context.WithTimeout(s.ctx, s.server.timeouts.login)
		defer cancel()
		if authority.Sync(ctx) == nil {
			p, err = authority.Admit(s.origin)
		}
	}
	switch {
	case err != nil && vouched:
		return err
	case err != nil:
		s.startLoginClock()
		return nil
	}
	s.setPrincipal(p)
	if vouched || !authority.Enforced() {
		return s.settle()
	}
	return nil
}

func (s *session) setPrincipal(p *auth.Principal) {
	s.principal.Store(p)
	select {
	case s.login.renewed <- struct{}{}:
	default:
	}
}

// settle binds the connection to its principal, and so to its namespace. It happens
// once, before any request but those of a login.
func (s *session) settle() error {
	p := s.principal.Load()
	s.login.settled, s.namespace = true, p.Home
	if s.login.exchange != nil {
		s.login.exchange.Assume(p)
	}
	if err := s.startMeter(); err != nil {
		return err
	}
	s.origin.LoggedIn() // only now, as one that no quota counts must give way to newcomers
	return nil
}

func (s *session) startLoginClock() {
	if s.login.deadline == nil {
		s.login.deadline = time.AfterFunc(s.server.timeouts.login, func() { s.abort(errSlowLogin) })
	}
}

func (s *session) stopLoginClock() {
	if s.login.deadline != nil {
		s.login.deadline.Stop()
		s.login.deadline = nil
	}
}

// screen decides from its first bytes whether a request may be read. One that is
// part of a login is small, and takes nothing from the budgets that tenants share.
func (s *session) screen(key kmsg.Key, size int) (partOfLogin bool, err error) {
	begun := s.login.exchange != nil && s.login.exchange.Begun()
	switch {
	case key == kmsg.SASLHandshake, key == kmsg.SASLAuthenticate, key == kmsg.ApiVersions && !s.login.settled && !begun:
		return true, checkLoginSize(size)
	case begun:
		return false, fmt.Errorf("%w: %s in the middle of a login", sasl.ErrOutOfTurn, key.Name())
	case s.login.settled:
		return false, nil
	case s.principal.Load() == nil:
		return false, s.authority().RefuseLogin(auth.Anonymously, "", s.origin.Remote.Addr(),
			key.Name()+" came before a login; is the client set up for SASL?")
	}
	return false, s.settle()
}

func checkLoginSize(size int) error {
	if size < 0 || size > sasl.MaxFrameBytes {
		return fmt.Errorf("%w: a frame of %d bytes in a login, where the limit is %d", errMalformed, size, sasl.MaxFrameBytes)
	}
	return nil
}

// saslHandshake serves SaslHandshake. After version 0, tokens come in frames of their own.
func (s *session) saslHandshake(_ context.Context, req *kmsg.SASLHandshakeRequest) kmsg.Response {
	if s.login.exchange == nil {
		return &kmsg.SASLHandshakeResponse{Version: req.Version, ErrorCode: kerr.IllegalSaslState.Code}
	}
	if !s.login.settled {
		s.setPrincipal(nil)
	}
	s.startLoginClock()
	resp, err := s.login.exchange.Handshake(req)
	s.ending = err
	return resp
}

// saslAuthenticate serves SaslAuthenticate. Version 1 adds the session's lifetime.
func (s *session) saslAuthenticate(ctx context.Context, req *kmsg.SASLAuthenticateRequest) kmsg.Response {
	if s.login.exchange == nil || s.login.settled && !s.login.exchange.Begun() {
		err := errors.New("no login is under way")
		if s.login.exchange == nil {
			err = errors.New("this cluster runs without authentication")
		}
		return &kmsg.SASLAuthenticateResponse{
			Version: req.Version, ErrorCode: kerr.IllegalSaslState.Code, ErrorMessage: errorMessage(err), SASLAuthBytes: []byte{},
		}
	}
	resp, err := s.login.exchange.Authenticate(ctx, req)
	if err == nil {
		err = s.advanceLogin()
	}
	if s.ending = err; resp == nil {
		return nil
	}
	return resp
}

// advanceLogin follows a step that did not fail.
func (s *session) advanceLogin() error {
	if s.login.exchange.Begun() {
		return nil
	}
	s.stopLoginClock()
	if s.setPrincipal(s.login.exchange.Principal()); s.login.settled {
		return nil
	}
	return s.settle()
}

// exchangeToken reads and answers a bare token. The responder is idle meanwhile.
func (s *session) exchangeToken() error {
	prefix := make([]byte, sizeBytes)
	if err := s.fill(prefix, nil); err != nil {
		return err
	}
	size := int(int32(binary.BigEndian.Uint32(prefix)))
	if err := checkLoginSize(size); err != nil {
		return err
	}
	token := make([]byte, size)
	if err := s.fill(token, nil); err != nil {
		return err
	}
	reply, err := s.login.exchange.Token(s.ctx, token)
	if err == nil {
		err = s.advanceLogin()
	}
	if err != nil {
		return err
	}
	binary.BigEndian.PutUint32(prefix, uint32(len(reply)))
	return s.write(net.Buffers{prefix, reply}, nil)
}

// watchPrincipal ends the connection when its credential expires or is revoked,
// whatever it is doing then. It returns when the connection has ended.
func (s *session) watchPrincipal() {
	authority := s.authority()
	for s.ctx.Err() == nil {
		changed := authority.Changed()
		var expired <-chan time.Time
		if p := s.principal.Load(); p != nil {
			if err := authority.Valid(p); err != nil && p == s.principal.Load() {
				s.abort(err)
			} else if !p.Expires.IsZero() {
				expired = time.After(time.Until(p.Expires))
			}
		}
		select {
		case <-changed:
		case <-expired:
		case <-s.login.renewed:
		case <-s.ctx.Done():
		}
	}
}
