"""Result folders: verdicts, counterexamples, tables, figures and the report."""
