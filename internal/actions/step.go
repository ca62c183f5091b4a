package actions

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// TempFolder returns the folder that the runner empties at the end of each job.
func TempFolder() string {
	return os.Getenv("RUNNER_TEMP")
}

// JobFolders returns the folders that a job's steps use: the checkout, and those with its scripts and its outputs.
func JobFolders() []string {
	if TempFolder() == "" {
		return nil
	}
	var folders []string
	for _, folder := range []string{os.Getenv("GITHUB_WORKSPACE"), TempFolder(), filepath.Dir(os.Getenv(envVariable))} {
		covers := func(other string) bool { return strings.HasPrefix(folder+"/", other+"/") }
		if filepath.IsAbs(folder) && !slices.ContainsFunc(folders, covers) {
			folders = append(folders, folder)
		}
	}
	return folders
}

// StepEnvironment tells what the workflow and the runner have given this step from what the machine has anyway.
// It returns the names of those variables, and the folders that were put before PATH, each with a colon after it.
// The caller must be the step's shell, whose parent is the runner.
func StepEnvironment() (names []string, addedPath string, err error) {
	ofRunner, err := os.ReadFile(fmt.Sprintf("/proc/%d/environ", os.Getppid()))
	if err != nil {
		return nil, "", fmt.Errorf("reading the runner's own variables: %w", err)
	}
	names, addedPath = beyond(strings.Split(string(ofRunner), "\x00"), os.Environ())
	return names, addedPath, nil
}

func beyond(ofRunner, ofStep []string) (names []string, addedPath string) {
	for _, pair := range ofStep {
		name, value, _ := strings.Cut(pair, "=")
		switch {
		case name == "PATH":
			addedPath = addedFolders(valueIn(ofRunner, name), value)
		case isGitHubs(name) || !slices.Contains(ofRunner, pair):
			names = append(names, name)
		}
	}
	return names, addedPath
}

func isGitHubs(name string) bool {
	return name == "CI" || strings.HasPrefix(name, "GITHUB_") || strings.HasPrefix(name, "RUNNER_")
}

func valueIn(env []string, name string) string {
	for _, pair := range env {
		if value, ok := strings.CutPrefix(pair, name+"="); ok {
			return value
		}
	}
	return ""
}

func addedFolders(before, after string) string {
	var added strings.Builder
	for _, folder := range filepath.SplitList(after) {
		if !slices.Contains(filepath.SplitList(before), folder) {
			added.WriteString(folder + ":")
		}
	}
	return added.String()
}
