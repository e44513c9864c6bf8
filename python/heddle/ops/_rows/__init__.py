"""Operations along the last axis."""
