package proxy

import (
	"encoding/binary"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"sluice/gateway/auth"
	"sluice/kafkaproto/sasl"
)

var errSlowLogin = fmt.Errorf("%w: the client took too long to log in", auth.ErrUnauthenticated)

// login is how far a connection has got in saying who it is.
type login struct {
	exchange  *sasl.Login // nil without authentication
	principal *auth.Principal
	// settled is set once no other principal can take this one's place. Until then it
	// is a certificate's or the anonymous one, if any, and a SASL login replaces it.
	settled bool
	clock   *time.Timer // ends a connection that has no principal, or is logging in
}

func (l *login) begun() bool { return l.exchange != nil && l.exchange.Begun() }
func (l *login) raw() bool   { return l.exchange != nil && l.exchange.Raw() }

func (l *login) stopClock() {
	if l.clock != nil {
		l.clock.Stop()
		l.clock = nil
	}
}

func (s *session) startLoginClock() {
	if s.login.clock == nil {
		s.login.clock = time.AfterFunc(s.server.timeouts.login, func() { s.abort(errSlowLogin) })
	}
}

// admit gives a new connection the principal that its origin proves, if any.
func (s *session) admit() {
	authority := s.server.cfg.Auth
	if authority.Enforced() {
		s.login.exchange = sasl.NewLogin(authority, s.origin.Remote.Addr())
	}
	p, err := authority.Admit(s.origin)
	if err != nil {
		s.startLoginClock()
		return
	}
	s.login.principal, s.login.settled = p, !authority.Enforced()
}

func (s *session) partOfLogin(key kmsg.Key) bool {
	return key == kmsg.SASLHandshake || key == kmsg.SASLAuthenticate || key == kmsg.ApiVersions && !s.login.settled && !s.login.begun()
}

// screen decides from its first bytes whether a request may be read.
func (s *session) screen(key kmsg.Key, length int) error {
	switch l := &s.login; {
	case s.partOfLogin(key):
		return checkLoginSize(length)
	case l.begun():
		return fmt.Errorf("%w: %s in the middle of a login", sasl.ErrOutOfTurn, key.Name())
	case l.principal == nil:
		return s.server.cfg.Auth.RefuseLogin(auth.Anonymously, "", s.origin.Remote.Addr(), key.Name()+" came before a login; is the client set up for SASL?")
	case !l.settled:
		l.settled = true
		l.exchange.Assume(l.principal)
	}
	return s.server.cfg.Auth.Valid(s.login.principal)
}

func checkLoginSize(length int) error {
	if length < 0 || length > sasl.MaxFrameBytes {
		return fmt.Errorf("%w: a frame of %d bytes in a login, where the limit is %d", errMalformed, length, sasl.MaxFrameBytes)
	}
	return nil
}

func (c *call) apiVersions(req *kmsg.ApiVersionsRequest) error {
	return c.answer(c.server.codec.Versions(req))
}

func (c *call) saslHandshake(req *kmsg.SASLHandshakeRequest) error {
	if c.login.exchange == nil {
		return c.answer(&kmsg.SASLHandshakeResponse{Version: req.Version, ErrorCode: kerr.IllegalSaslState.Code})
	}
	c.startLoginClock()
	resp, refusal := c.login.exchange.Handshake(req)
	if err := c.answer(resp); err != nil {
		return err
	}
	return refusal
}

func (c *call) saslAuthenticate(req *kmsg.SASLAuthenticateRequest) error {
	if c.login.exchange == nil {
		return c.answer(&kmsg.SASLAuthenticateResponse{
			Version: req.Version, ErrorCode: kerr.IllegalSaslState.Code, SASLAuthBytes: []byte{},
			ErrorMessage: new("this proxy runs without authentication"),
		})
	}
	resp, refusal := c.login.exchange.Authenticate(c.ctx, req)
	if refusal == nil {
		refusal = c.advanceLogin()
	}
	if resp != nil {
		if err := c.answer(resp); err != nil {
			return err
		}
	}
	return refusal
}

// exchangeToken reads and answers a bare token.
func (s *session) exchangeToken() error {
	prefix := make([]byte, 4)
	if err := s.fill(s.in, prefix, nil); err != nil {
		return err
	}
	size := int(int32(binary.BigEndian.Uint32(prefix)))
	if err := checkLoginSize(size); err != nil {
		return err
	}
	token := make([]byte, size)
	if err := s.fill(s.in, token, nil); err != nil {
		return err
	}
	reply, err := s.login.exchange.Token(s.ctx, token)
	if err != nil {
		return err
	}
	c := &call{session: s}
	if err := c.advanceLogin(); err != nil {
		return err
	}
	return c.pass(append(binary.BigEndian.AppendUint32(nil, uint32(len(reply))), reply...))
}

// advanceLogin follows a step that did not fail. The gateways know the old
// credential, which is about to expire, so the links are made anew.
func (c *call) advanceLogin() error {
	if c.login.begun() {
		return nil
	}
	c.login.stopClock()
	c.login.principal, c.login.settled = c.login.exchange.Principal(), true
	c.linked.Add(1)
	defer c.unlink()
	for _, l := range c.links {
		if err := l.flush(c); err != nil {
			return err
		}
		l.close()
	}
	c.workers.Wait()
	_, err := c.anyLink()
	return err
}
