package harness

import (
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
)

const java = "java"

// Classpath returns the jars that a pom.xml depends on. Maven resolves them
// once, and the answer is kept under name in the user's cache directory.
func Classpath(ctx context.Context, name string, pom []byte) (string, error) {
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	cache = filepath.Join(cache, "sluice")
	saved := filepath.Join(cache, fmt.Sprintf("%s-%.6x.classpath", name, sha256.Sum256(pom)))
	if classpath, err := os.ReadFile(saved); err == nil && allExist(string(classpath)) {
		return string(classpath), nil
	}

	if err := os.MkdirAll(cache, 0o755); err != nil {
		return "", err
	}
	work, err := os.MkdirTemp(cache, "maven")
	if err != nil {
		return "", err
	}
	defer func() { _ = os.RemoveAll(work) }()
	if err := os.WriteFile(filepath.Join(work, "pom.xml"), pom, 0o644); err != nil {
		return "", err
	}
	mvn := Command(ctx, "mvn", "--batch-mode", "--quiet",
		"org.apache.maven.plugins:maven-dependency-plugin:3.6.1:build-classpath", "-Dmdep.outputFile=classpath")
	mvn.Dir = work
	if out, err := mvn.CombinedOutput(); err != nil {
		return "", fmt.Errorf("resolve the jars of %s, which needs Maven and Java 17 or later: %w\n%s", name, err, out)
	}
	if err := os.Rename(filepath.Join(work, "classpath"), saved); err != nil {
		return "", err
	}
	classpath, err := os.ReadFile(saved)
	return string(classpath), err
}

func allExist(classpath string) bool {
	for _, jar := range filepath.SplitList(classpath) {
		if _, err := os.Stat(jar); err != nil {
			return false
		}
	}
	return classpath != ""
}

// JavaTool returns a command that runs a short-lived main class.
func JavaTool(ctx context.Context, classpath, class string, args ...string) *exec.Cmd {
	return Command(ctx, java, append(append(shortLived(classpath), class), args...)...)
}

// shortLived returns the options of a JVM that is gone before the optimising
// compiler would pay for itself.
func shortLived(classpath string) []string {
	return []string{"-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Xmx512M", "-cp", classpath}
}

// NewJava lays out the processes of a Java application. Each has a DataDir and an
// HTTPAddr to use if it likes, and runs with the arguments that main returns for it.
// It is ready once it answers at healthPath, or at once if that is empty.
func NewJava(dir string, processes int, classpath, healthPath string, main func(*Node) []string) (*Cluster, error) {
	c, addrs, err := newCluster(dir, processes, 1)
	if err != nil {
		return nil, err
	}
	for i, n := range c.Nodes {
		n.HTTPAddr = addrs[i][0]
		// A JVM that is killed leaves its unpacked libraries behind.
		n.argv = slices.Concat([]string{java, "-Djava.io.tmpdir=" + dir}, shortLived(classpath), main(n))
		n.probe = func(ctx context.Context) error {
			if healthPath == "" {
				return nil
			}
			return n.answers(ctx, healthPath)
		}
	}
	return c, nil
}
