package auth

import (
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/subtle"
	"encoding/base64"
	"fmt"
	"net/netip"
	"strings"
)

// SCRAM is the server's side of one exchange of RFC 5802, without channel binding.
//
// It is ours because librdkafka before 2.6.1 repeats its own nonce in front of the
// combined one. Kafka accepts that, and SCRAM's libraries do not.
type SCRAM struct {
	authority *Authority
	mechanism Mechanism
	host      netip.Addr

	// Set by the first step.
	name, header, nonce string
	transcript          string
	verifier            Verifier
	proof               string
}

// SCRAM begins an exchange. m must be one of the mechanisms.
func (a *Authority) SCRAM(m Mechanism, host netip.Addr) *SCRAM {
	return &SCRAM{authority: a, mechanism: m, host: host}
}

// Step answers the client's next message. The second answer comes with the principal.
// After that, or an error, the exchange is over.
func (s *SCRAM) Step(ctx context.Context, message []byte) (reply []byte, p *Principal, err error) {
	if s.transcript == "" {
		reply, err = s.first(ctx, string(message))
		return reply, nil, err
	}
	return s.final(string(message))
}

func (s *SCRAM) malformed(why string) error {
	return s.authority.audit.failed(ByPassword, "", s.host, fmt.Errorf("%w: the SCRAM message %s", ErrUnauthenticated, why))
}

// first answers "n,[a=name],n=name,r=nonce[,extension...]".
func (s *SCRAM) first(ctx context.Context, message string) ([]byte, error) {
	parts := strings.SplitN(message, ",", 5)
	if len(parts) < 4 || !strings.HasPrefix(parts[2], "n=") || !strings.HasPrefix(parts[3], "r=") || parts[3] == "r=" {
		return nil, s.malformed("lacks a name or a nonce")
	}
	escaped := parts[2][len("n="):]
	switch {
	case parts[0] != "n" && parts[0] != "y":
		return nil, s.malformed("asks for channel binding")
	case parts[1] != "" && parts[1] != "a="+escaped:
		return nil, s.malformed("asks to act as another user")
	case len(parts) == 5 && strings.Contains(","+parts[4], ",tokenauth=true"):
		return nil, s.malformed("is for a delegation token, which Sluice does not have")
	}
	s.name = strings.NewReplacer("=2C", ",", "=3D", "=").Replace(escaped)
	s.header, s.nonce = parts[0]+","+parts[1]+",", parts[3][len("r="):]+rand.Text()

	secret, err := s.authority.secret(ctx)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrUnavailable, err)
	}
	u := s.authority.latestUser(ctx, s.name)
	var known bool
	if s.verifier, known = u.Verifiers[s.mechanism]; !known {
		// A stranger gets a salt too, and the same one from every node.
		s.verifier = Verifier{Salt: s.mechanism.mac(secret, "salt of "+s.name)[:saltBytes], Iterations: MinIterations}
	}
	reply := fmt.Sprintf("r=%s,s=%s,i=%d", s.nonce, base64.StdEncoding.EncodeToString(s.verifier.Salt), s.verifier.Iterations)
	s.transcript, s.proof = message[len(s.header):]+","+reply+",", u.PasswordID
	return []byte(reply), nil
}

// final answers "c=header,r=nonce[,extension...],p=proof".
func (s *SCRAM) final(message string) ([]byte, *Principal, error) {
	said, encoded, _ := strings.Cut(message, ",p=")
	proof, err := base64.StdEncoding.DecodeString(encoded)
	parts := strings.SplitN(said, ",", 3)
	switch {
	case err != nil || len(proof) != s.mechanism.hash()().Size():
		return nil, nil, s.malformed("lacks a proof")
	case len(parts) < 2 || parts[0] != "c="+base64.StdEncoding.EncodeToString([]byte(s.header)) ||
		!strings.HasPrefix(parts[1], "r=") || !strings.HasSuffix(parts[1], s.nonce):
		return nil, nil, s.malformed("belongs to another exchange")
	}
	transcript := s.transcript + said
	subtle.XORBytes(proof, proof, s.mechanism.mac(s.verifier.StoredKey, transcript)) // which leaves the client's key
	if !hmac.Equal(s.mechanism.digest(proof), s.verifier.StoredKey) {
		return nil, nil, s.authority.wrongPassword(s.name, s.host)
	}
	p, err := s.authority.settle(&Principal{Name: s.name, Host: s.host, Method: ByPassword, Proof: s.proof})
	if err != nil {
		return nil, nil, err
	}
	return []byte("v=" + base64.StdEncoding.EncodeToString(s.mechanism.mac(s.verifier.ServerKey, transcript))), p, nil
}
