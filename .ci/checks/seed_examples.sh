# Runs the examples of the four libraries in docs/migrating.md, with only their imports changed.
# They are other people's text, so they stay beside the checkout and are read in place.
script=../shared/checks/seed_examples.py
if [ -d "$(dirname "$script")" ]; then
    python -B "$script"
else
    echo "The libraries' examples were not run: $(dirname "$script") is absent."
fi
