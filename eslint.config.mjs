import js from "@eslint/js";
import globals from "globals";

export default [
  js.configs.recommended,
  {
    languageOptions: { globals: globals.node },
    rules: { eqeqeq: ["error", "smart"], "no-var": "error", "prefer-const": "error" },
  },
  { files: ["guest/**/*.js"], languageOptions: { sourceType: "commonjs" } },
  { files: ["web/**/*.js"], languageOptions: { globals: globals.browser } },
];
