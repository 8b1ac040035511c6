// Run by `npm pack`: checks the JSDoc types, emits them to types/, and copies the license.
import { execSync } from "node:child_process";
import { copyFileSync, rmSync } from "node:fs";

// Not a devDependency, because every `pip install` would then download its 35 MB.
const TYPESCRIPT_PACKAGE = "typescript@7.1.2";

process.chdir(import.meta.dirname);
rmSync("types", { recursive: true, force: true });
// `npm pack --dry-run` would otherwise pass its flag on, and TypeScript would not be installed.
const flags = `--yes --no-dry-run --prefer-offline --package=${TYPESCRIPT_PACKAGE}`;
execSync(`npm exec ${flags} -- tsc`, { stdio: "inherit" });
copyFileSync("../../../LICENSE", "LICENSE");
