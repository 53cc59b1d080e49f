package registry

import (
	"context"
	"net/http"
	"slices"
	"strings"

	"sluice/gateway/auth"
)

// Base is followed by a tenant and a namespace in the path of that namespace's registry.
const Base = "/api/v1/registry"

// Roots lists the paths under which the handler serves everything.
func Roots() []string {
	return []string{"/subjects", "/schemas", "/config", "/mode", "/compatibility", "/contexts", "/associations", Base}
}

// Serves reports whether a path is at or under one of the Roots.
func Serves(path string) bool {
	return slices.ContainsFunc(Roots(), func(root string) bool { return strings.HasPrefix(path+"/", root+"/") })
}

type route struct {
	pattern string
	need    right
	fresh   freshness
	serve   func(*request, context.Context) (any, error)
}

func routes() []route {
	type r = request
	const subject, version, id = "/subjects/{subject}", "/subjects/{subject}/versions/{version}", "/schemas/ids/{id}"
	return []route{
		{"GET /subjects", inNamespace, current, (*r).listSubjects},
		{"POST " + subject, toSeeSome, recent, (*r).lookUp},
		{"DELETE " + subject, onSubject(auth.Delete), current, (*r).deleteSubject},
		{"GET " + subject + "/versions", onSubject(auth.Describe), current, (*r).listVersions},
		{"POST " + subject + "/versions", toRegister, recent, (*r).register},
		{"GET " + version, toSeeVersion, recent, (*r).getVersion},
		{"GET " + version + "/schema", toSeeVersion, recent, (*r).getVersionText},
		{"GET " + version + "/referencedby", onSubject(auth.Describe), current, (*r).referencedBy},
		{"DELETE " + version, onSubject(auth.Delete), current, (*r).deleteVersion},

		{"GET /schemas", inNamespace, current, (*r).listSchemas},
		{"GET /schemas/types", inNamespace, remembered, (*r).listTypes},
		{"GET " + id, inNamespace, remembered, (*r).getByID},
		{"GET " + id + "/schema", inNamespace, remembered, (*r).getTextByID},
		{"GET " + id + "/subjects", inNamespace, recent, (*r).subjectsOfID},
		{"GET " + id + "/versions", inNamespace, recent, (*r).versionsOfID},

		{"POST /compatibility" + subject + "/versions", onSubject(auth.Describe), current, (*r).check},
		{"POST /compatibility" + version, onSubject(auth.Describe), current, (*r).check},

		{"GET /config", onNamespace(auth.DescribeConfigs), current, (*r).getConfig},
		{"PUT /config", onNamespace(auth.AlterConfigs), current, (*r).setConfig},
		{"DELETE /config", onNamespace(auth.AlterConfigs), current, (*r).deleteConfig},
		{"GET /config/{subject}", onSubject(auth.DescribeConfigs), current, (*r).getConfig},
		{"PUT /config/{subject}", onSubject(auth.AlterConfigs), current, (*r).setConfig},
		{"DELETE /config/{subject}", onSubject(auth.AlterConfigs), current, (*r).deleteConfig},
		{"GET /mode", onNamespace(auth.DescribeConfigs), current, (*r).getMode},
		{"PUT /mode", onNamespace(auth.AlterConfigs), current, (*r).setMode},
		{"DELETE /mode", onNamespace(auth.AlterConfigs), current, (*r).deleteMode},
		{"GET /mode/{subject}", onSubject(auth.DescribeConfigs), current, (*r).getMode},
		{"PUT /mode/{subject}", onSubject(auth.AlterConfigs), current, (*r).setMode},
		{"DELETE /mode/{subject}", onSubject(auth.AlterConfigs), current, (*r).deleteMode},

		{"GET /contexts", inNamespace, remembered, (*r).listContexts},
		// Newer serializers ask this first, and name the subject for the topic if there is none.
		{"GET /associations/resources/{resourceNamespace}/{resource}", inNamespace, remembered, (*r).listAssociations},
	}
}

// match returns the route of a path, and its wildcards as they were sent.
func match(routes []route, method, escapedPath string) (*route, map[string]string, error) {
	segments, known := strings.Split(strings.TrimSuffix(escapedPath, "/"), "/"), false
	for i, r := range routes {
		wanted, path, _ := strings.Cut(r.pattern, " ")
		patterns := strings.Split(path, "/")
		if !slices.EqualFunc(patterns, segments, func(p, s string) bool { return p == s || s != "" && strings.HasPrefix(p, "{") }) {
			continue
		}
		if known = true; wanted != method {
			continue
		}
		wildcards := map[string]string{}
		for j, p := range patterns {
			if strings.HasPrefix(p, "{") {
				wildcards[strings.Trim(p, "{}")] = segments[j]
			}
		}
		return &routes[i], wildcards, nil
	}
	if lacked := featureAt(escapedPath); lacked != "" {
		return nil, nil, lacks(lacked)
	}
	status := http.StatusNotFound
	if known {
		status = http.StatusMethodNotAllowed
	}
	return nil, nil, refuse(code(status), "Sluice does not serve %s %.512s; docs/schemas.md lists the routes that it does", method, escapedPath)
}

// featureAt names what Confluent has at a path that is not served.
func featureAt(path string) string {
	switch subjects := strings.HasPrefix(path, "/subjects/"); {
	case strings.HasPrefix(path, "/contexts/"):
		return contexts
	case strings.HasPrefix(path, "/associations"):
		return "associations"
	case strings.HasPrefix(path, "/schemas/guids/"):
		return "GUIDs of schemas"
	case subjects && strings.HasSuffix(path, "/metadata"):
		return "metadata on schemas"
	case subjects && strings.HasSuffix(path, "/tags"):
		return "tags on schemas"
	}
	return ""
}
