import pytest


@pytest.fixture
def labels():
    """Labels that some program would take for markup, a formula, a path, a number or nothing."""
    return [
        *["<script>alert(1)</script>", "=1+1", "$5%-$10%", "_rest", "../x", "日本語", "007", "NA"],
        *["None", "True", "-1", "+x", "@me", "'quoted", " =1", "{=1+1}", 'a,"b"\nc', "http://x.y"],
    ]
