package trino

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
)

const howToInstall = "install it with `micromamba create -p DIR -c conda-forge trino-server=434`, or unpack its server from trino.io, and give that directory"

// An Installation is a Trino server on this machine. Nothing is written to it.
type Installation struct {
	home string // holds lib/ and plugin/
	java string
}

// Find looks at a directory or a launcher or, if place is empty, for trino-server on PATH.
func Find(place, javaHome string) (in Installation, err error) {
	if place == "" {
		if place, err = exec.LookPath("trino-server"); err != nil {
			return in, errors.New("there is no trino-server on PATH; " + howToInstall)
		}
	}
	root, err := rootOf(place)
	if err != nil {
		return in, fmt.Errorf("%w; %s", err, howToInstall)
	}
	// Trino's own layout, conda-forge's and Homebrew's.
	for _, home := range []string{root, filepath.Join(root, "opt", "trino-server"), filepath.Join(root, "libexec")} {
		if isDir(filepath.Join(home, "lib")) && isDir(filepath.Join(home, "plugin", "kafka")) {
			in.home = home
			in.java, err = findJava(root, javaHome)
			return in, err
		}
	}
	return in, fmt.Errorf("%s has no Trino server with plugin/kafka; %s", root, howToInstall)
}

// rootOf takes a launcher to be in bin/.
func rootOf(place string) (root string, err error) {
	if root, err = filepath.EvalSymlinks(place); err != nil {
		return "", err
	}
	if root, err = filepath.Abs(root); err != nil || isDir(root) {
		return root, err
	}
	return filepath.Dir(filepath.Dir(root)), nil
}

// findJava prefers the one that was installed with Trino, which is particular about its version.
func findJava(root, javaHome string) (string, error) {
	candidates := []string{filepath.Join(root, "bin", "java")}
	if javaHome != "" {
		candidates = append(candidates, filepath.Join(javaHome, "bin", "java"))
	}
	for _, candidate := range append(candidates, "java") {
		if path, err := exec.LookPath(candidate); err == nil {
			return filepath.Abs(path)
		}
	}
	return "", errors.New("there is no Java for Trino beside it, in JAVA_HOME or on PATH; Trino 434 needs Java 17")
}

func isDir(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}
