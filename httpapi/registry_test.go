package httpapi

import (
	"testing"

	"sluice/gateway/auth"
	"sluice/httpapi/internal/registry"
)

func TestRegistryRefusesStrangersInItsClientsTerms(t *testing.T) {
	s := newSite(t, fakeNode{}, nil)
	for _, root := range registry.Roots() {
		s.expect(nil, "GET "+root, "", 401, `"error_code":40101`)
		s.expect(nil, "POST "+root+"/a/b", "", 401, `"error_code":40101`)
	}
	s.expect(as(auth.AdminName), "GET /subjects", "", 200, "[]")
	s.expect(as(auth.AdminName), "GET "+registry.Base+"/public/default/subjects/https:%2F%2Fa%2F..%2Fb/versions", "", 404, "https://a/../b")
}
