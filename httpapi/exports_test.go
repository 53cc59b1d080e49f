package httpapi

import "testing"

func TestOnlyASuperuserNamesTheExportsPlace(t *testing.T) {
	s := newCompany(t)
	const path = " /api/v1/persistent/acme/hidden-ns/hidden-topic/export"
	named := `{"url":"file://` + t.TempDir() + `"}`
	s.expect(as("owner"), "GET"+path, "", 404, "is not exported")
	s.expect(as("owner"), "PUT"+path, named, 403, "")
	s.expect(as("owner"), "PUT"+path, `{"interval":5}`, 412, "interval")
	s.expect(as("admin"), "PUT"+path, `{"url":"ftp://nowhere"}`, 412, "want s3://")
	s.expect(as("owner"), "PUT"+path, "", 200, "/tables/acme/hidden-ns/hidden-topic-")
	s.expect(as("reader"), "POST"+path+"/flush", "", 200, `"lag":0`)
	s.expect(as("reader"), "GET"+path+"/table", "", 200, "v1.metadata.json")
	s.expect(as("reader"), "GET /api/v1/namespaces/acme/hidden-ns/exports", "", 200, `"state":"running"`)
	s.expect(as("owner"), "DELETE"+path, "", 204, "")
	s.expect(as("admin"), "PUT"+path, named, 412, "a new table")
	s.expect(as("admin"), "PUT"+path, `{"newTable":true,`+named[1:], 200, `"state":"running"`)
	s.expect(as("owner"), "DELETE /admin/v2/persistent/acme/hidden-ns/hidden-topic", "", 204, "")
	s.expect(as("owner"), "GET /api/v1/namespaces/acme/hidden-ns/exports", "", 200, "[]")
}
